"""`ddqn export`: a policy for use without this package."""

from collections.abc import Sequence
from pathlib import Path

from ddqn_cli import extras
from ddqn_cli.build import load_network, make_lanes
from ddqn_cli.commands.vetting import vet_code
from ddqn_cli.config import ExportSettings
from ddqn_cli.errors import UsageError
from ddqn_cli.export import INPUT, MARK, OUTPUTS, to_onnx
from ddqn_cli.overrides import read_overrides
from ddqn_cli.runs.directory import check_output
from ddqn_cli.runs.files import write_atomically
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.schema import applied, parse
from ddqn_cli.units import format_bytes


def export(path: Path, overrides: Sequence[str] = ()) -> None:
    asked = parse(ExportSettings, applied(read_overrides(overrides), {}))
    if not asked.output or (output := Path(asked.output)).suffix.lower() != ".onnx":
        raise UsageError("Name the file to write, ending in .onnx, as in output=policy.onnx.")
    check_output(output, "output", MARK)
    extras.require("export", "ddqn export")
    weights, terminal = find_weights(path), Terminal()
    vet_code(weights, weights.env, asked.trust, terminal)
    task = make_lanes(weights.env, 1)[0].task
    data = to_onnx(load_network(weights, task, "cpu"), task, weights)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, data)
    terminal.say(
        f"Wrote {output} ({format_bytes(len(data))}) from {weights.path}, after {weights.frames:,} "
        f"frames.\nIt takes `{INPUT}` and gives `{OUTPUTS[0]}` and `{OUTPUTS[1]}`. Its metadata "
        "has the preprocessing and the actions."
    )
