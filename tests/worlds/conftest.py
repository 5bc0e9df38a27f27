import pytest

from kinrl import worlds

TIGER = """\
# A tiger waits behind one of two doors.
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right
start: uniform
T: listen identity
T: open-left uniform
T: open-right reset
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""

# The reward, and with it a stop at the reward, depends on the next state and the observation.
LOTTERY = """\
discount: 0.9
states: a b
actions: play wait
observations: win lose
start: a
T: play
0.5 0.5
0.25 0.75
T: wait identity
O: * : a 0.1 0.9
O: * : b 0.6 0.4
R: play : * : b
8 -1
R: play : b : a : win 2
"""


@pytest.fixture
def tiger_text():
    return TIGER


@pytest.fixture
def parse(tmp_path):
    """Read a model from text or bytes, by way of `tmp_path / "model.pomdp"`."""

    def read(content):
        path = tmp_path / "model.pomdp"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return worlds.read_pomdp(path)

    return read


@pytest.fixture
def tiger(parse):
    return parse(TIGER)


@pytest.fixture
def tiger_file(tmp_path):
    path = tmp_path / "tiger.pomdp"
    path.write_text(TIGER)
    return path


@pytest.fixture
def lottery_text():
    return LOTTERY


@pytest.fixture
def lottery(parse):
    return parse(LOTTERY)


@pytest.fixture
def dense():
    """A world as T[a, s, s'], O[a, s', o] and R[a, s, s', o], which is 0 where it cannot be earned."""

    def arrays(world):
        actions, states = len(world.actions), len(world.states)
        transition = world.transition.toarray().reshape(actions, states, states)
        observation = world.observation.toarray().reshape(actions, states, -1)
        possible = transition[..., None] * observation[:, None] > 0
        reward = possible * 0.0
        reward[transition > 0] = world.reward[:, None] + world.observed_reward.toarray()
        return transition, observation, reward * possible

    return arrays
