"""A limit on the oracle's posts, so that strangers cannot drain its gas by creating tasks."""

from collections import deque

HOUR = 3_600
POSTS_PER_HOUR = 120
# Braking may use only part of that, which leaves the rest for pauses.
BRAKING_PER_HOUR = 80
BRAKING_PER_TASK = 16


class PostBudget:
    """Counts the last hour's posts."""

    def __init__(self) -> None:
        self._posts: deque[tuple[int, int]] = deque()

    def allows(self, task_id: int, now: int, pause: bool) -> bool:
        while self._posts and self._posts[0][0] <= now - HOUR:
            self._posts.popleft()
        if pause:
            return len(self._posts) < POSTS_PER_HOUR
        own = sum(task == task_id for _, task in self._posts)
        return len(self._posts) < BRAKING_PER_HOUR and own < BRAKING_PER_TASK

    def spend(self, task_id: int, now: int) -> None:
        self._posts.append((now, task_id))
