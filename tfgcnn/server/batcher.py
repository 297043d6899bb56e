"""Answering together the requests that arrived while the model was busy. None waits for others."""

import asyncio
import collections
import itertools
from collections.abc import Callable

from tfgcnn.server.protocol import Columns, Request

_MOST_TEXTS_TOGETHER = 256
Waiting = tuple[Request, "asyncio.Future[Columns]"]


class Batcher:
    def __init__(self, model: Callable[[Request], Columns]) -> None:
        self._model = model
        self._waiting: collections.deque[Waiting] = collections.deque()
        self._working: asyncio.Task[None] | None = None

    def __call__(self, request: Request) -> "asyncio.Future[Columns]":
        """Cancel the answer if it is no longer wanted."""
        answer: asyncio.Future[Columns] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return answer

    async def _work(self) -> None:
        while batch := self._next_batch():
            requests, answers = zip(*batch, strict=True)
            texts = {
                name: [text for request in requests for text in request.texts[name]]
                for name in requests[0].texts
            }
            try:
                outputs = await asyncio.to_thread(self._model, requests[0]._replace(texts=texts))
            except Exception as error:
                for answer in answers:
                    if not answer.done():
                        answer.set_exception(error)
                continue
            bounds = itertools.pairwise([0, *itertools.accumulate(one.size for one in requests)])
            for answer, (start, end) in zip(answers, bounds, strict=True):
                if not answer.done():  # Its request may have been cancelled.
                    answer.set_result({name: rows[start:end] for name, rows in outputs.items()})

    def _next_batch(self) -> list[Waiting]:
        """Takes requests in their order, while they have one signature and the same numbers."""
        self._waiting = collections.deque(own for own in self._waiting if not own[1].done())
        if not self._waiting:
            return []
        batch = [self._waiting.popleft()]
        first, size = batch[0][0], batch[0][0].size
        while self._waiting:
            request = self._waiting[0][0]
            size += request.size
            alike = (request.signature, request.numbers) == (first.signature, first.numbers)
            if size > _MOST_TEXTS_TOGETHER or not alike:
                break
            batch.append(self._waiting.popleft())
        return batch
