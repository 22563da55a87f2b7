#!/usr/bin/env python3
"""Estimates with llvm-mca what share of the multiply peak each Arm product's inner loop reaches.

Needs a built arm64 preset, and Debian's llvm-19. All data is taken to be in the first-level cache.
"""

import re
import subprocess
from pathlib import Path

OBJECTS = Path(__file__).resolve().parents[1] / "build-arm64/source/CMakeFiles"
CORES = ["cortex-a55", "cortex-a510", "neoverse-n2", "neoverse-v2"]
FEATURES = "+dotprod,+fullfp16,+i8mm,+bf16"

# The tier, the function's name and the multiplying instructions of each kind of product.
PRODUCTS = {
    "fp32": ("neon", "FloatMicrokernels", "fmla"),
    "int8, widened": ("neon", "multiplyIntegerTiles", "[su]mlal|[su]mull"),
    "int8, sdot": ("neon_dot", "multiplyIntegerTiles", "sdot"),
    "int8, i8mm": ("neon_i8mm", "multiplyIntegerTiles", "usmmla"),
    "fp16": ("neon_fp16", "NativeMicrokernels", "fmla"),
    "bf16": ("neon_bf16", "NativeMicrokernels", "bfdot|bfmmla|bfmlal"),
}
LACKS = {"cortex-a55": ("neon_i8mm", "neon_bf16")}


def inner_loops(tier: str, function: str) -> list[list[str]]:
    """Straight runs of instructions that end in a branch to their own start."""
    files = sorted(OBJECTS.glob(f"linnet_{tier}.dir/**/*.o"))
    command = ["llvm-objdump-19", "-dC", "--no-show-raw-insn", f"--mattr={FEATURES}"]
    listing = subprocess.check_output([*command, *map(str, files)], text=True)
    loops = []
    for body in listing.split("\n\n"):
        if function not in body.partition("\n")[0]:
            continue
        run: dict[int, str] = {}
        for address, text in re.findall(r"^ *(\w+): +\t([^/<\n]*)", body, re.MULTILINE):
            run[int(address, 16)] = text
            if branch := re.match(r"(b|b\.\w+|[ct]bn?z)\t.*0x(\w+)", text):
                if (start := int(branch[2], 16)) in run:
                    loops.append([line for at, line in run.items() if at >= start][:-1])
                run = {}
    return loops


def simulate(lines: list[str], core: str, figure: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-mattr={FEATURES}"]
    report = subprocess.check_output(command, input="\n".join(lines), text=True)
    return float(re.findall(rf"{figure}: +([\d.]+)", report)[0])


def main() -> None:
    print(f"| Product | {' | '.join(CORES)} |\n|---|{'--:|' * len(CORES)}")
    for name, (tier, function, pattern) in PRODUCTS.items():
        loops = inner_loops(tier, function)
        # Of the loops that multiply most, the longest: a spill in any of them shows.
        products = [[line for line in loop if re.match(pattern, line)] for loop in loops]
        multiplies, loop = max(
            zip(products, loops, strict=True), key=lambda pair: tuple(map(len, pair))
        )
        cells = []
        for core in CORES:
            if tier in LACKS.get(core, ()):
                cells.append("")
                continue
            cycles = simulate([*loop, "b.ne ."], core, "Total Cycles") / 100
            cells.append(f"{simulate(multiplies, core, 'Block RThroughput') / cycles:.0%}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
