"""`features.history.History.advance` along logged episodes, which costs the same however long they are."""

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.kernels.jit import kernel


@kernel
def summarize(
    offsets: Ints, columns: Floats, last_actions: Floats, places: Ints, codes: Ints, summaries: Ints, rates: Floats,
    restarts: Ints, fills: Floats, room: Floats, values: Floats,
) -> None:  # fmt: skip
    """`columns` is `[inputs, rows]`, and `room` is `[3, features]` to work in.

    Every summary is worked out and one is kept, so that the loop over features has no branches and is vectorised.
    """
    reads, latests, helds = room[0], room[1], room[2]
    for episode in range(len(offsets) - 1):
        for feature in range(len(places)):
            latests[feature], helds[feature] = fills[feature], np.nan if summaries[feature] == 1 else 0.0
        for row in range(offsets[episode], offsets[episode + 1]):
            own, action = values[row], last_actions[row]
            for feature in range(len(places)):
                reads[feature] = columns[places[feature], row]
            for feature in range(len(places)):
                read, code, value, held = reads[feature], codes[feature], latests[feature], helds[feature]
                flag = 1.0 if ((read != read) & (code == -2)) | ((read == code) & (code != -2)) else 0.0
                signal, summary = read if code == -1 else flag, summaries[feature]
                seen = signal == signal
                latest, count = signal if seen else value, (0.0 if action == restarts[feature] else held) + seen
                change = signal - held if seen & (held == held) else 0.0
                mean = value + max(rates[feature], 1 / max(count, 1.0)) * (latest - value)
                since, total = (1.0, value + 1) if signal == 1 else (value + 1, value)
                earlier = 1.0 if held >= rates[feature] else 0.0
                bits = 2 * (held - earlier * rates[feature]) + (1.0 if signal == 1 else 0.0)
                value = latest if summary == 0 else change if summary == 1 else mean if summary == 2 else since
                value = earlier if summary == 4 else total if summary == 5 else value
                helds[feature] = count if summary == 2 else bits if summary == 4 else signal if seen else held
                own[feature] = latests[feature] = value
