"""What machine this is."""

import os
import platform


def describe_machine() -> dict[str, str | int | None]:
    """No host name: results are meant to be passed around."""
    return {
        "system": platform.system(),
        "release": platform.release(),
        "architecture": platform.machine(),
        "cores": os.cpu_count(),
    }
