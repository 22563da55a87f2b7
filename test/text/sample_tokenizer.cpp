#include "sample_tokenizer.h"

namespace linnet::test {

ModelProperties sampleKeys() {
  const std::string digits = "0123456789ABCDEF";
  std::string tokens = "[";
  std::string types = "[";
  std::string scores = "[";
  for (int byte = 0; byte < 256; ++byte) {
    tokens += std::string("\"<0x") + digits[byte / 16] + digits[byte % 16] + ">\",";
    types += "6,";
    scores += "0,";
  }
  tokens += R"("<s>", "<|im_start|>", "<|im_end|>", "\u2581", "a", "aa", "\u2581a"])";
  return {.metadata = {{"tokenizer.ggml.model", "llama"},
                       {"tokenizer.ggml.tokens", tokens},
                       {"tokenizer.ggml.token_type", types + "3, 3, 3, 1, 1, 1, 1]"},
                       {"tokenizer.ggml.scores", scores + "0, 0, 0, -9, -9, -1, null]"},
                       {"tokenizer.ggml.bos_token_id", "256"}}};
}

}  // namespace linnet::test
