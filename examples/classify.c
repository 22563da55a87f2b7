/* Reads a handwritten digit through the C API: classify_c examples/digits/digits.onnx */
#include <linnet/c_api.h>
#include <stdio.h>

enum { kSide = 8, kDigits = 10 };

static const char* const kDrawing[kSide] = {
    "..####..", ".##..##.", ".....##.", "...###..", ".....##.", ".....##.", ".##..##.", "..####..",
};

static LinnetStatus classify(LinnetSession* session) {
  float pixels[kSide * kSide];
  for (int index = 0; index < kSide * kSide; ++index) {
    pixels[index] = kDrawing[index / kSide][index % kSide] == '#' ? 0.0F : 1.0F; /* Black ink. */
  }
  const LinnetTensor input = {LINNET_FLOAT32, 4, {1, 1, kSide, kSide}, pixels};
  LinnetTensor output;
  LinnetStatus status = linnet_session_set_input(session, 0, &input);
  if (status == LINNET_OK) {
    status = linnet_session_run(session);
  }
  if (status == LINNET_OK) {
    status = linnet_session_output(session, 0, &output);
  }
  if (status == LINNET_OK) {
    const float* scores = output.data;
    int best = 0;
    for (int digit = 1; digit < kDigits; ++digit) {
      best = scores[digit] > scores[best] ? digit : best;
    }
    printf("digit %d, with probability %.2f\n", best, scores[best]);
  }
  return status;
}

int main(int argumentCount, char** arguments) {
  if (argumentCount != 2) {
    fprintf(stderr, "usage: classify_c digits.onnx\n");
    return 2;
  }
  LinnetModel* model = NULL;
  LinnetSession* session = NULL;
  LinnetStatus status = linnet_model_from_file(arguments[1], &model);
  if (status == LINNET_OK) {
    status = linnet_session_create(model, NULL, &session);
  }
  if (status == LINNET_OK) {
    status = classify(session);
  }
  if (status != LINNET_OK) {
    fprintf(stderr, "%s\n", linnet_error_message());
  }
  linnet_session_free(session);
  linnet_model_free(model);
  return status == LINNET_OK ? 0 : 1;
}
