import os
import re
import unittest
from pathlib import Path

from consumer_case import DIGITS, SOURCE, ConsumerCase

BUILD = Path(os.environ["BUILD"])


class InstalledTest(ConsumerCase):
    def test_from_a_moved_prefix(self):
        self.call("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        prefix = (self.folder / "first").rename(self.folder / "moved here")
        self.assert_consumer_works(f"-DCMAKE_PREFIX_PATH={prefix}")

        # The linker has dropped nothing that creates an operator.
        def creators(file):
            return set(re.findall(r"plan\w+\(linnet::cpu::Context&\)", self.call("nm", "-C", file)))

        wanted = creators(next(prefix.rglob("liblinnet.a")))
        self.assertGreater(len(wanted), 4)
        self.assertEqual(creators("build/with_linnet"), wanted)

    def test_from_the_packages_with_pkg_config(self):
        self.call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        self.assertIn("bin/linnet", self.call("tar", "tf", *self.folder.glob("*.tar.gz")))
        self.call("dpkg-deb", "--extract", *self.folder.glob("*.deb"), "root")
        self.assertIn("Conv", self.call("root/usr/bin/linnet", "info", DIGITS))
        libraries = next(self.folder.glob("root/**/liblinnet.so")).parent
        flags = self.call(
            "pkg-config", "--cflags", "--libs", "linnet", PKG_CONFIG_PATH=f"{libraries}/pkgconfig"
        )
        self.call(
            "cc", "-std=c99", "-pedantic-errors", SOURCE / "examples/classify.c", *flags.split()
        )
        self.assertIn("digit 3", self.call("./a.out", DIGITS, LD_LIBRARY_PATH=str(libraries)))

    def test_the_shared_library_keeps_to_itself(self):
        library = BUILD / "source/liblinnet.so"
        names = self.call("nm", "-DC", "--defined-only", "--format=just-symbols", library)
        ours = r"((typeinfo|typeinfo name|vtable) for )?linnet(::|_)|LINNET_"
        self.assertEqual([name for name in names.splitlines() if not re.match(ours, name)], [])
        dynamic = self.call("readelf", "--dynamic", library)
        self.assertRegex(dynamic, r"soname: \[liblinnet\.so\.\d")
        for needed in re.findall(r"Shared library: \[(.*)\]", dynamic):
            self.assertRegex(needed, r"^(libstdc\+\+|libm|libgcc_s|libc|ld-linux.*)\.so")

    @unittest.skipUnless(os.environ["BUILD_TYPE"] == "Release", "the limit is for release builds")
    def test_the_shared_library_is_small(self):
        self.call("strip", "-o", "stripped", BUILD / "source/liblinnet.so")
        self.assertLessEqual((self.folder / "stripped").stat().st_size, 4_500_000)
