import pytest


@pytest.fixture(scope="session")
def save_random_model(tmp_path_factory):
    """Saves a network whose every weight is perturbed, so that no layer that starts as an identity stays one."""
    import torch

    from delineo.models.graph import write_graph
    from delineo.models.store import load_model, save_model
    from delineo.models.torch_backend import get_weights

    def save_model_with_graph(config, network):
        generator, directory = torch.Generator().manual_seed(0), tmp_path_factory.mktemp("model")
        for tensor in network.state_dict().values():
            if tensor.is_floating_point():
                tensor.copy_((tensor + 0.02 * torch.randn(tensor.shape, generator=generator)).half())
        save_model(directory, config, get_weights(network.eval()))
        write_graph(directory, network)
        return load_model(config.task, directory)

    return save_model_with_graph
