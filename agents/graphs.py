"""CUDA graphs: work is launched from Python once, recorded, and then replayed."""

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterator

import torch

_RECORDING = threading.Lock()  # a process may capture only one graph at a time


def captured[Result](
    function: Callable[[], Result],
    device: torch.device | str,
    generator: torch.Generator | None = None,
) -> Callable[[], Result]:
    """The same function, but replayed as a graph on CUDA. Each call does its work exactly once.

    It must read and write fixed tensors in place, and draw only from `generator`. Its Python runs
    in the first two calls alone, and a later call overwrites the tensors that it returns.
    """
    device = torch.device(device)
    return _Graph(function, device, generator) if device.type == "cuda" else function


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all graphs, since each stream has its own cache of memory."""
    return torch.cuda.Stream(device)


class _Graph[Result]:
    def __init__(
        self,
        function: Callable[[], Result],
        device: torch.device,
        generator: torch.Generator | None,
    ) -> None:
        self._function, self._device, self._generator = function, device, generator
        self._graph: torch.cuda.CUDAGraph | None = None
        self._warm: set[int] = set()

    def __call__(self) -> Result:
        if self._graph is None:
            with _RECORDING, self._device, self._aside():
                # Each thread has its own cuBLAS and cuDNN handles, which a capture cannot make.
                # The call that makes them is a real one, so nothing has to be undone after it.
                if (thread := threading.get_ident()) not in self._warm:
                    self._warm.add(thread)
                    return self._function()
                self._graph = self._capture()
        self._graph.replay()
        return self._result

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        current, side = torch.cuda.current_stream(self._device), _side_stream(self._device)
        side.wait_stream(current)
        with torch.cuda.stream(side):
            yield
        current.wait_stream(side)

    def _capture(self) -> torch.cuda.CUDAGraph:
        """Records the work without doing it."""
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        if self._generator is not None:
            graph.register_generator_state(self._generator)
        # A capture cannot take back cached memory. Freeing it is slow, so that waits for need.
        free, total = torch.cuda.mem_get_info()
        if free < total / 2:
            torch.cuda.empty_cache()
        gc.disable()  # freeing an old graph would spoil this capture
        # So that the graph has its own: some PyTorch releases free a shared one with any graph.
        torch._C._cuda_clearCublasWorkspaces()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            self._result = self._function()
        finally:
            graph.capture_end()
            torch._C._cuda_clearCublasWorkspaces()
            if collecting:
                gc.enable()
        return graph
