"""Answering together the requests that arrived while the model was busy."""

import asyncio
import itertools
from collections.abc import Callable

from tfgcnn.server.protocol import Columns, Request

_MOST_TEXTS_TOGETHER, _MOST_BYTES_TOGETHER = 256, 1 << 20
Waiting = tuple[Request, "asyncio.Future[Columns]"]


class Batcher:
    def __init__(self, model: Callable[[Request], Columns]) -> None:
        self._model = model
        self._waiting: dict[asyncio.Future[Columns], Request] = {}
        self._working: asyncio.Task[None] | None = None

    def __call__(self, request: Request) -> "asyncio.Future[Columns]":
        """Cancel the answer if it is no longer wanted."""
        answer: asyncio.Future[Columns] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = request
        answer.add_done_callback(lambda done: self._waiting.pop(done, None))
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
        """Takes requests in their order, while they are plain texts for one signature.

        A prompt or a search of the client's own size could hold up the others for long.
        """
        batch: list[Waiting] = []
        size = length = 0
        for answer, request in self._waiting.items():
            if answer.done():
                continue
            size, length = size + request.size, length + request.length
            fits = size <= _MOST_TEXTS_TOGETHER and length <= _MOST_BYTES_TOGETHER
            is_plain = "text" in request.texts and not request.numbers
            if batch and not (fits and is_plain and request.signature == batch[0][0].signature):
                break
            batch.append((request, answer))
        for _, answer in batch:
            del self._waiting[answer]
        return batch
