/// A host that has its own protobuf, FlatBuffers, Highway and OpenMP, and uses them as it starts.
#include <flatbuffers/flatbuffers.h>
#include <google/protobuf/io/coded_stream.h>
#include <hwy/highway.h>

#include <cstdlib>

namespace {

bool librariesWork() {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(builder.CreateString("host"));
  const uint8_t varint[] = {0xAC, 0x02};
  uint32_t number = 0;
  google::protobuf::io::CodedInputStream(varint, 2).ReadVarint32(&number);
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int term = 1; term <= 4; ++term) {
    sum += term;
  }
  return builder.GetSize() > 4 && number == 300 && sum == 10 && hwy::SupportedTargets() != 0;
}

[[maybe_unused]] const bool kChecked = librariesWork() || (std::abort(), false);

}  // namespace
