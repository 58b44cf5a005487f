from monitor.workers import Crash, Workers

__all__ = ["Crash", "Workers"]
