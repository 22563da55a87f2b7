#include "detector.h"

#include <MNN/AutoTime.hpp>
#include <MNN/ImageProcess.hpp>
#include <MNN/Interpreter.hpp>

std::vector<Detection> detect(const std::string& modelPath, const uint8_t* bgraFrame, int width,
                              int height) {
  AUTOTIME;
  const int side = 32;
  std::shared_ptr<MNN::Interpreter> net(MNN::Interpreter::createFromFile(modelPath.c_str()),
                                        MNN::Interpreter::destroy);
  MNN::BackendConfig backend;
  backend.precision = MNN::BackendConfig::Precision_Low;
  backend.power = MNN::BackendConfig::Power_High;
  MNN::ScheduleConfig schedule;
  schedule.type = MNN_FORWARD_OPENCL;
  schedule.numThread = 2;
  schedule.backendConfig = &backend;
  MNN::Session* session = net->createSession(schedule);
  MNN::Tensor* input = net->getSessionInput(session, nullptr);
  net->resizeTensor(input, {1, 3, side, side});
  net->resizeSession(session);
  net->releaseModel();

  const float means[] = {127.5F, 127.5F, 127.5F};
  const float normals[] = {1 / 127.5F, 1 / 127.5F, 1 / 127.5F};
  std::unique_ptr<MNN::CV::ImageProcess> process(
      MNN::CV::ImageProcess::create(MNN::CV::BGRA, MNN::CV::RGB, means, 3, normals, 3));
  MNN::CV::Matrix toFrame;
  toFrame.setScale(1.0F / side, 1.0F / side);
  toFrame.postScale(static_cast<float>(width), static_cast<float>(height));
  process->setMatrix(toFrame);
  std::vector<Detection> found;
  if (process->convert(bgraFrame, width, height, 0, input) != MNN::NO_ERROR ||
      net->runSession(session) != MNN::NO_ERROR) {
    return found;
  }

  const MNN::Tensor* output = net->getSessionOutput(session, nullptr);
  MNN::Tensor grid(output, output->getDimensionType());
  output->copyToHostTensor(&grid);
  const float cell = static_cast<float>(side) / static_cast<float>(grid.width());
  for (int row = 0; row < grid.height(); ++row) {
    for (int column = 0; column < grid.width(); ++column) {
      const float score = grid.host<float>()[row * grid.width() + column];
      if (score > 0.5F) {
        const MNN::CV::Point center = toFrame.mapXY((static_cast<float>(column) + 0.5F) * cell,
                                                    (static_cast<float>(row) + 0.5F) * cell);
        found.push_back({center.fX, center.fY, score});
      }
    }
  }
  return found;
}
