"""Writes the installed ONNX package's test cases and operator schemas into a folder.

A case is NAME/model.onnx with input_0.pb, ... and output_0.pb, ... beside it. Each line of
schemas.txt is an operator's name, its least and most inputs and outputs, and NAME:KIND for each
attribute. Nothing is written if the folder is up to date.
"""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def write_case(case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    for kind, values in zip(("input", "output"), case.data_sets[0], strict=True):
        for index, value in enumerate(values):
            if isinstance(value, np.ndarray | np.generic):
                value = numpy_helper.from_array(np.asarray(value))
            # Sequences and optionals are left out: their models are refused.
            if isinstance(value, onnx.TensorProto):
                onnx.save_tensor(value, folder / f"{kind}_{index}.pb")


def write_cases(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case import model, node

        cases = [*node.collect_testcases(), *model.collect_testcases()]
    for case in cases:
        # The others are models to download.
        if case.model is not None:
            write_case(case, folder / case.name)


def describe(schema: onnx.defs.OpSchema) -> str:
    counts = (schema.min_input, schema.max_input, schema.min_output, schema.max_output)
    attributes = [f"{name}:{each.type.name}" for name, each in sorted(schema.attributes.items())]
    return " ".join([schema.name, *map(str, counts), *attributes])


def main() -> None:
    folder = Path(sys.argv[1])
    stamp = folder / "written_by.txt"
    author = f"{onnx.__version__}\n{Path(__file__).read_text()}"
    if stamp.exists() and stamp.read_text() == author:
        return
    shutil.rmtree(folder, ignore_errors=True)
    write_cases(folder)
    schemas = [describe(each) for each in onnx.defs.get_all_schemas() if each.domain == ""]
    (folder / "schemas.txt").write_text("\n".join(schemas))
    stamp.write_text(author)


if __name__ == "__main__":
    main()
