"""Built-in tasks: laws from which any number of independent episodes can be drawn."""

from iclgauge.data.tasks.base import Task
from iclgauge.data.tasks.registry import TASKS, load_task
from iclgauge.data.tasks.splits import task_splits

__all__ = ["TASKS", "Task", "load_task", "task_splits"]
