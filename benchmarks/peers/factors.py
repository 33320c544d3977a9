"""Peers that learn a vector for each value: a Bayesian factorisation machine, and a DCN V2."""

import copy

import numpy as np
from peers.models import binned
from sklearn.preprocessing import OneHotEncoder

RANK = 16


def myfm(train, labels, test, categorical, threads):
    """Gibbs sampling on one thread, with a prior for each column."""
    from myfm import MyFMClassifier

    train, test = binned(train, test, categorical)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train)
    groups = [len(values) for values in encoder.categories_]
    model = MyFMClassifier(RANK, random_seed=0).fit(
        encoder.transform(train), labels, n_iter=100, group_shapes=groups
    )
    return model.predict_proba(encoder.transform(test))


def dcn_v2(train, labels, test, categorical, threads):
    """Two cross layers beside a 256-128 network, stopped on a tenth of the rows. It is not tuned."""
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    train, test = binned(train, test, categorical)
    sizes = np.maximum(train.max(), test.max()).to_numpy(int) + 2
    x, unseen = (torch.tensor(part.to_numpy(int) + 1 + np.cumsum(sizes) - sizes) for part in (train, test))
    y, width = torch.tensor(labels, dtype=torch.float32), RANK * len(sizes)
    net = nn.ModuleDict(
        {
            "vectors": nn.Embedding(sizes.sum(), RANK),
            "crosses": nn.ModuleList(nn.Linear(width, width) for _ in range(2)),
            "deep": nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()),
            "out": nn.Linear(width + 128, 1),
        }
    )
    nn.init.normal_(net["vectors"].weight, std=0.01)

    def logits(rows):
        first = crossed = net["vectors"](rows).flatten(1)
        for layer in net["crosses"]:
            crossed = first * layer(crossed) + crossed
        return net["out"](torch.cat([crossed, net["deep"](first)], 1))[:, 0]

    order, loss = torch.randperm(len(x)), nn.functional.binary_cross_entropy_with_logits
    held, used = order[: len(x) // 10], order[len(x) // 10 :]
    optimiser, best = torch.optim.Adam(net.parameters(), 2e-3), (np.inf, 0, None)
    for epoch in range(30):
        for batch in used[torch.randperm(len(used))].split(1024):
            optimiser.zero_grad()
            loss(logits(x[batch]), y[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            if (now := loss(logits(x[held]), y[held]).item()) < best[0]:
                best = now, epoch, copy.deepcopy(net.state_dict())
        if epoch > best[1] + 1:
            break
    net.load_state_dict(best[2])
    with torch.no_grad():
        return torch.sigmoid(logits(unseen)).double().numpy()
