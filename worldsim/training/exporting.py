"""Running a torch network in ONNX Runtime, which spends far less on each small operation."""

import io
import threading
import warnings
from collections.abc import Callable, Sequence

import onnxruntime
import torch
from torch import Tensor, nn

Network = Callable[..., Sequence[Tensor]]
_EXPORTING = threading.Lock()  # The exporter keeps its state in globals.


class Exported:
    """Traced from its first call. One thread a call: callers spread episodes over the cores."""

    def __init__(self, network: nn.Module, any_size: bool = False) -> None:
        """Every input's batch may vary and, with `any_size`, the height and width of pictures."""
        self._network, self._any_size = network, any_size
        self._sessions: dict[int, tuple[onnxruntime.InferenceSession, list[str]]] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if len(inputs) not in self._sessions:
            with _EXPORTING:
                if len(inputs) not in self._sessions:
                    session = self._export(inputs)
                    self._sessions[len(inputs)] = session, [i.name for i in session.get_inputs()]
        session, used = self._sessions[len(inputs)]
        feed = {name: inputs[int(name[1:])].contiguous().numpy() for name in used}
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    def _export(self, inputs: Sequence[Tensor]) -> onnxruntime.InferenceSession:
        names = [f"x{k}" for k in range(len(inputs))]
        axes = {
            name: {0: "n"} | ({2: "y", 3: "x"} if self._any_size and tensor.dim() == 4 else {})
            for name, tensor in zip(names, inputs, strict=True)
        }
        graph = io.BytesIO()
        # The tracing exporter is deprecated, but its successor takes ten times as long to start.
        with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
            torch.onnx.export(
                self._network,
                tuple(torch.cat([tensor[:1]] * 2) for tensor in inputs),
                graph,  # type: ignore[arg-type]
                dynamo=False,
                input_names=names,
                dynamic_axes=axes,
                opset_version=17,
                do_constant_folding=False,  # ONNX Runtime does it far sooner.
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])
