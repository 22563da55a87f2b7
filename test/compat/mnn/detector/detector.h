/// A detector as an MNN user would write one, in C++11.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Detection {
  float x;  ///< The centre, in the frame's pixels.
  float y;
  float score;
};

/// The model takes 32x32 RGB from -1 to 1, and gives a grid of scores.
std::vector<Detection> detect(const std::string& modelPath, const uint8_t* bgraFrame, int width,
                              int height);
