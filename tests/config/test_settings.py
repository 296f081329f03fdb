import pytest

from ddqn_cli.config.fields import Role, keys_with
from ddqn_cli.config.settings import Settings

ROLES = {
    Role.RESUMABLE: """device precision threads deterministic cuda_graphs env.workers env.render
        buffer.store schedule.frames schedule.max_seconds schedule.max_episodes schedule.stop_score
        eval.every eval.episodes eval.frames eval.num_envs checkpoint.every checkpoint.keep
        checkpoint.replay checkpoint.refill log.every""",
    Role.INCIDENTAL: """device threads deterministic cuda_graphs env.workers buffer.store eval.every
        eval.episodes eval.frames eval.num_envs checkpoint.every checkpoint.keep checkpoint.replay
        checkpoint.refill log.every""",
    Role.ATARI_ONLY: "env.max_pool env.noop_max env.life_loss_terminal env.full_action_space",
    Role.LEARNING_ONLY: "env.clip_rewards env.life_loss_terminal",
    Role.PROTOCOL: """env.game env.id env.kwargs env.view env.frame_skip env.frame_stack
        env.screen_size env.max_pool env.sticky_prob env.noop_max env.full_action_space
        env.max_episode_frames""",
    Role.IN_WEIGHTS: """model.convs model.activation model.standardize_input model.input_scale
        model.subtract_background agent.head""",
    Role.IN_REPLAY: """env.frame_skip env.screen_size env.max_pool env.clip_rewards
        env.life_loss_terminal""",
}


@pytest.mark.parametrize("role", ROLES)
def test_no_released_key_has_lost_a_role(role):
    assert set(ROLES[role].split()) <= set(keys_with(role, Settings))


def test_nothing_that_an_agent_learns_by_can_change_in_a_resume():
    resumable = keys_with(Role.RESUMABLE, Settings)
    assert not [key for key in resumable if key.startswith(("agent.", "model.", "optim.", "loss."))]
    assert set(keys_with(Role.INCIDENTAL, Settings)) <= {*resumable, "env.spaces", "data.checksum"}


def test_an_agent_takes_only_the_env_keys_of_its_preprocessing():
    env = set(Settings.model_fields["env"].annotation.model_fields)
    refused = {key.removeprefix("env.") for key in keys_with(Role.RUN_ONLY, Settings)}
    taken = {
        "view",
        "frame_stack",
        "screen_size",
        "clip_rewards",
        "scale_free",
        "action_mask",
        "mask_key",
        "action_bins",
        "most_combinations",
    }
    assert env - refused == taken
