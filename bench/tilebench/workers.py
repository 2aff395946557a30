"""Runs cases in forked processes, so that a crash or a hang costs only the contestant at fault."""

import contextlib
import multiprocessing
import os
import signal
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from typing import Generic, TypeVar

Result = TypeVar("Result")
# Takes a case's name, and the labels of the contestants to leave out, each with the reason.
Job = Callable[[str, Mapping[str, str]], Result]
MOST_RESTARTS = 3

parent: Connection | None = None


def announce(label: str | None, seconds: float) -> None:
    """Says whom to blame if this process dies, or is silent for longer than `seconds`."""
    if parent:
        parent.send(("at", (label, seconds)))


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def serve(job: Job[Result], pipe: Connection, other_end: Connection) -> None:
    global parent
    parent = pipe
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    try:
        while True:
            pipe.send(("done", job(*pipe.recv())))
    except EOFError:
        pass
    except Exception as error:
        # A CUDA error outlasts its cause, so the process is of no more use.
        traceback.print_exc(limit=-3)
        pipe.send(("lost", one_line(error)))
    os._exit(0)


class Worker(Generic[Result]):
    def __init__(self, job: Job[Result]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=serve, args=(job, theirs, self.pipe)
        )
        self.process.start()
        theirs.close()
        self.name = ""
        self.expect(None, 120)

    def expect(self, label: str | None, seconds: float) -> None:
        self.label, self.seconds, self.deadline = label, seconds, time.monotonic() + seconds

    def give(self, name: str, left_out: Mapping[str, str]) -> None:
        self.name = name
        self.expect(None, 120)
        with contextlib.suppress(BrokenPipeError):  # `poll` finds it dead
            self.pipe.send((name, left_out))

    def poll(self) -> Result | str | None:
        """The result, or why there will be none, or None while it works."""
        while self.pipe.poll():
            try:
                kind, content = self.pipe.recv()
            except (EOFError, ConnectionResetError):
                self.process.join(5)
                return f"its process ended with status {self.process.exitcode}"
            if kind != "at":
                answer: Result | str = content
                return answer
            self.expect(*content)
        return f"no answer in {self.seconds} s" if time.monotonic() > self.deadline else None

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def run(
    job: Job[Result], names: Iterable[str], at_once: int, left_out: Mapping[str, Mapping[str, str]]
) -> Iterator[tuple[str, Result | str]]:
    """Each case's result as it comes, or why it has none. A case that kills its worker starts
    again without the contestant that was running."""
    waiting = deque(names)
    blamed: dict[str, dict[str, str]] = defaultdict(dict)
    busy: list[Worker[Result]] = []

    def give_next(worker: Worker[Result]) -> None:
        name = waiting.popleft()
        worker.give(name, {**left_out.get(name, {}), **blamed[name]})
        busy.append(worker)

    try:
        while waiting or busy:
            while waiting and len(busy) < at_once:
                give_next(Worker(job))
            wait([worker.pipe for worker in busy], 0.5)
            for worker in list(busy):
                if (answer := worker.poll()) is None:
                    continue
                name, label = worker.name, worker.label
                busy.remove(worker)
                if waiting and not isinstance(answer, str):
                    give_next(worker)
                else:
                    worker.stop()
                if not isinstance(answer, str):
                    yield name, answer
                elif label and len(blamed[name]) < MOST_RESTARTS:
                    blamed[name][label] = f"CRASHES: {answer}"
                    waiting.appendleft(name)
                else:
                    earlier = [f"{who} {why}" for who, why in blamed[name].items()]
                    yield name, "; ".join([*earlier, f"{label or ''} {answer}".strip()])
    finally:
        for worker in busy:
            worker.stop()
