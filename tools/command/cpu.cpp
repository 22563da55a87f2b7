#include <linnet/runtime.h>

#include <string>
#include <utility>
#include <vector>

#include "command/command_line.h"
#include "command/failure.h"
#include "command/formatting.h"
#include "command/terminal.h"

namespace linnet::command {
namespace {

std::vector<std::string> abilitiesOf(const CpuInfo& cpu) {
  std::vector<std::string> abilities;
  for (const auto& [present, name] :
       {std::pair(cpu.hasDotProduct, "int8 dot product"),
        std::pair(cpu.hasInt8Matrix, "int8 matrix"), std::pair(cpu.hasFloat16, "fp16"),
        std::pair(cpu.hasBFloat16, "bf16")}) {
    if (present) {
      abilities.emplace_back(name);
    }
  }
  return abilities;
}

std::string describeGroups(const std::vector<CoreGroupInfo>& groups) {
  Table table(
      {{"group", Table::kRight}, {"cores", Table::kRight}, {"top MHz", Table::kRight}, {"CPUs"}});
  for (size_t index = 0; index < groups.size(); ++index) {
    const CoreGroupInfo& group = groups[index];
    std::string cpus;
    for (const int id : group.cpus) {
      cpus += concat(cpus.empty() ? "" : ",", id);
    }
    table.addRow({concat(index), concat(group.physicalCores),
                  group.maxFrequencyKhz > 0 ? concat(group.maxFrequencyKhz / 1000) : "unknown",
                  cpus});
  }
  return table.text();
}

}  // namespace

ExitStatus describeCpu(const Options& /*options*/) {
  const CpuInfo cpu = unwrap(cpuInfo());
  Table overview({{"tier"}, {cpu.isa}});
  overview.addRow({"available tiers", listOf(cpu.tiers)});
  overview.addRow({"abilities", listOf(abilitiesOf(cpu))});
  overview.addRow({"default threads", concat(cpu.defaultThreads)});
  print(concat(overview.text(), "\n", describeGroups(cpu.groups)));
  return kExitSuccess;
}

}  // namespace linnet::command
