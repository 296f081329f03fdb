"""`ddqn export`: a policy for use without this package."""

from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.commands.onnx_export import to_onnx
from ddqn_cli.commands.onnx_interface import MEMORY, REWARD, Interface
from ddqn_cli.config.fields import applied, parse
from ddqn_cli.config.options import ExportSettings
from ddqn_cli.config.overrides import read_overrides
from ddqn_cli.config.units import format_bytes
from ddqn_cli.errors import UsageError, require_extra
from ddqn_cli.files import check_replaceable, write_output
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.own_code import check_code


def export(path: Path, overrides: Sequence[str] = ()) -> None:
    options = parse(ExportSettings, applied(read_overrides(overrides), {}))
    output = Path(options.output or "")
    if output.suffix.lower() != ".onnx":
        raise UsageError("Name the file to write, ending in .onnx, as in output=policy.onnx.")
    check_replaceable(output, "output")
    require_extra("export", "ddqn export")
    weights, terminal = find_weights(path), Terminal()
    check_code(weights, weights.env, options.trust, terminal)
    interface = Interface(weights.env, weights.agent.memory)
    network = load_network(weights, interface.adapter.task, "cpu")
    data = to_onnx(network, interface, weights)
    write_output(output, "output", data)
    taken = [*map(str, interface.inputs.values())]
    if network.memory:
        taken += [
            f"{MEMORY} (float32 [batch, {network.memory.size}])",
            f"{REWARD} (float32 [batch])",
        ]
    terminal.info(
        f"Wrote {output} ({format_bytes(len(data))}) from {weights.path}, after {weights.frames:,} "
        f"frames.\nIt takes {', '.join(taken)}.\n"
        f"It gives {', '.join(interface.outputs)}."
    )
