"""`linnet bench`: the form of its reports. Nothing here depends on how long a run takes."""

import json

from command_case import DIGITS, CommandCase

QUICK = ["--warmup", "0", "--runs", "3"]


class BenchTest(CommandCase):
    def test_json(self) -> None:
        model = DIGITS / "digits.onnx"
        (result,) = json.loads(self.succeed("bench", model, *QUICK, "--json", "--threads", 2))
        self.assertTrue(0 < result["min_ms"] <= result["median_ms"] <= result["p90_ms"])
        for key in ("load_ms", "first_run_ms", "peak_rss_mb", "arena_mb"):
            self.assertGreater(result[key], 0, key)
        self.assertEqual((result["model"], result["threads"], result["runs"]), (str(model), 2, 3))
        self.assertEqual(result["isa"], self.succeed("cpu").split()[1])

    def test_a_shape_reaches_inputs_that_share_its_dimension(self) -> None:
        text = self.succeed("bench", self.difference(), *QUICK, "--json", "--shape", "b=17")
        self.assertEqual([each["shape"] for each in json.loads(text)[0]["inputs"]], [[17], [17]])

    def test_a_guessed_shape_is_announced(self) -> None:
        done = self.call("bench", self.identity(["batch", 3, "height", "width"]), *QUICK)
        self.assertEqual(done.returncode, 0)
        self.assertIn("[1, 3, 224, 224]", done.stderr)

    def test_a_bad_model_in_a_folder_does_not_stop_the_rest(self) -> None:
        self.difference("c.onnx")
        self.difference("a.onnx")
        self.write("b.onnx", b"")
        self.write("notes.txt", b"")
        done = self.call("bench", ".", *QUICK, "--json")
        self.assertEqual(done.returncode, 1)
        self.assertIn("b.onnx", done.stderr)
        models = [result["model"] for result in json.loads(done.stdout)]
        self.assertEqual(models, ["./a.onnx", "./c.onnx"])

    def test_profile_and_trace(self) -> None:
        bench = ["bench", DIGITS / "digits.onnx", *QUICK]
        (result,) = json.loads(self.succeed(*bench, "--json", "--trace", "trace.json"))
        convolutions = [each for each in result["operators"] if "Conv" in each["op"]]
        self.assertTrue(convolutions)
        self.assertTrue(all(each["gflops"] > 0 and each["algorithm"] for each in convolutions))
        self.assertGreater(result["peak_gflops"], 0)

        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertGreaterEqual(len(events), 3 * len(result["operators"]))
        self.assertRegex(self.succeed(*bench, "--profile"), r"GFLOP/s +of peak[\s\S]*100\.0%.* all")

    def test_refusals(self) -> None:
        self.assert_refused(["bench", "."], "no .onnx")
        model = self.identity([1, 4])
        self.assert_refused(["bench", model, "--shape", "2x4"], "[2, 4]", "[1, 4]")
        self.assert_refused(["bench", model, "--trace", "absent/trace.json"], "trace.json")
        self.assert_refused(["bench", model, "--trace", "trace.json", "--input", "absent.npy"])
