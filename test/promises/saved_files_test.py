from pathlib import Path

import numpy as np

from command_case import CommandCase

FILES = Path(__file__).resolve().parent / "files"


class SavedFilesTest(CommandCase):
    def test_files_of_every_release_give_their_results(self):
        records = sorted(FILES.glob("*/*.npz"))
        self.assertGreaterEqual(len(records), 5)
        for path in records:
            with self.subTest(path), np.load(path) as record:
                inputs = [self.array(f"{key}.npy", record[key]) for key in record if "input" in key]
                expected = [record[key] for key in record if "output" in key]
                actual = self.outputs(path.with_suffix(".lnn"), "--input", *inputs)
                for ours, theirs in zip(actual, expected, strict=True):
                    self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
                    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
