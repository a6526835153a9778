"""`lissom summary`."""

import lissom
from lissom.cli.flags import Model
from lissom.cli.outputs import Outputs


def summary(model: Model, outputs: Outputs) -> None:
    """Print a saved model's summary, or draw it.

    \b
    lissom summary wage.lissom --json
    """
    outputs.check([model])
    outputs.write(lissom.load(model))
