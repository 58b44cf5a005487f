"""Compiles the kernels while setwatch is installed, so that its first start watches at once."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILE = "from monitor.runtime.kernels import warm_up_all; warm_up_all()"


class CompileKernels(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._cache = TemporaryDirectory()
        # An editable install runs from the checkout, and so can use numba's usual cache.
        env = {} if version == "editable" else {"NUMBA_CACHE_DIR": self._cache.name}
        command = [sys.executable, "-B", "-c", COMPILE]
        subprocess.run(command, cwd=self.root, env=os.environ | env, check=True)
        for folder in Path(self._cache.name).iterdir():
            source_folder = folder.name.rpartition("_")[0]  # numba adds a hash of its path
            build_data["force_include"][str(folder)] = f"monitor/compiled/{source_folder}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._cache.cleanup()
