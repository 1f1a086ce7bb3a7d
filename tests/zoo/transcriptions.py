"""Slow, plain transcriptions of the algorithms. They share only random draws with the zoo."""

from math import ceil, floor, inf, log, sqrt

import networkx as nx
import numpy as np

from fmab_gym.compiled.streams import draw, to_laplace, to_normal, to_uniform
from fmab_gym.support.seeding import stream_key
from policies import Policy


def pick(members, chance):
    return members[int(chance * len(members))]


def up(value):
    return ceil(round(value, 7))


def best(scores, chance):
    return pick([m for m, score in enumerate(scores) if score == max(scores)], chance)


class Transcription(Policy):
    """`rounds` is a generator of actions, which reads the newest data from attributes."""

    def __init__(self, confidence_scale=1.0, **params):
        self.scale = confidence_scale
        vars(self).update(params)

    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        self.N, self.M, self.T = problem.n_agents, problem.n_arms, problem.horizon
        self.agents, self.arms = range(self.N), range(self.M)
        self.width = self.scale * problem.noise
        self.key = stream_key(seed, "shared")
        self.generator = self.rounds()

    def act(self, obs, info):
        self.obs, self.info, self.n, self.x = obs, info, obs["counts"], obs["means"]
        self.t, self.chance = int(obs["time"][0]) + 1, self.uniform()
        return next(self.generator)

    def shared_bits(self, slot):
        return draw(draw(self.key, self.t), slot)

    def shared(self, slot):
        return to_uniform(self.shared_bits(slot))


class FedUCBUE(Transcription):
    underexplored = "scaled"

    def rounds(self):
        N, E = self.N, self.problem.sync_period
        rule = {
            "scaled": lambda n, top: n * E < top,
            "lag": lambda n, top: n + E < top,
            "strict": lambda n, top: n < top,
        }[self.underexplored]
        while True:
            if (self.t - 1) % E == 0:
                n0, x0 = self.n.max(axis=0), self.x
                global_x = [sum(x0[:, m]) / N for m in self.arms]
            actions = []
            for i in self.agents:
                S = [m for m in self.arms if rule(self.n[i, m], n0[m])]
                scores = []
                for m in self.arms:
                    C = sqrt(8 * log(self.t) / N)
                    if n0[m] > 2:
                        C = min(C, sqrt(8 * log(self.t) / (N * (n0[m] - 2))))
                    scores.append(global_x[m] + (self.x[i, m] - x0[i, m]) / N + self.width * C)
                actions.append(pick(S, self.chance[i]) if S else best(scores, self.chance[i]))
            yield actions


class GossipUCB(Transcription):
    communication = "neighbours"

    def estimates(self):
        return self.x

    def bonus(self, n):
        return self.width * sqrt(2 * self.N * log(self.t) / n)

    def rounds(self):
        N, graph = self.N, self.problem.graph
        links = [(i, j) for i in self.agents for j in graph.neighbours(i)]
        x = self.estimates()
        theta, ntilde = x.copy(), np.ones((N, self.M))
        while True:
            actions, old = [], ntilde.copy()
            for i in self.agents:
                A = [m for m in self.arms if self.n[i, m] < old[i, m] - N]
                for m in self.arms:
                    ntilde[i, m] = max([self.n[i, m], *(old[j, m] for j in graph.neighbours(i))])
                scores = [theta[i, m] + self.bonus(self.n[i, m]) for m in self.arms]
                actions.append(pick(A, self.chance[i]) if A else best(scores, self.chance[i]))
            if links:
                i, j = pick(links, self.shared(0))
                if graph.is_complete:
                    i = pick(self.agents, self.shared(0))
                    j = pick(graph.neighbours(i), self.shared(1))
                theta[i] = theta[j] = (theta[i] + theta[j]) / 2
            yield actions
            before, x = x, self.estimates()
            theta += x - before
            np.testing.assert_allclose(theta.sum(axis=0), x.sum(axis=0), atol=1e-7)


def dyadic_blocks(t):
    start, blocks = 0, []
    for level in reversed(range(t.bit_length())):
        if start + 2**level <= t:
            blocks.append((start, start + 2**level))
            start += 2**level
    return blocks


def unit_noise(key, cell, pull_rounds):
    """The first sample's draw, and one for each block of the last pull's round that has a pull."""
    blocks = dyadic_blocks(pull_rounds[-1]) if pull_rounds else []
    ends = [end for start, end in blocks if any(start < t <= end for t in pull_rounds)]
    return sum(to_laplace(draw(draw(key, cell), end)) for end in [0, *ends])


class PrivateGossipUCB(GossipUCB):
    def estimates(self):
        if self.t == 1:
            self.noise_key = int(self.rng.integers(2**63))
            self.seen = {(i, m): {0: self.x[i, m]} for i in self.agents for m in self.arms}
        else:
            for i, m in enumerate(self.obs["last_arm"]):
                self.seen[i, m][self.t - 1] = self.obs["last_reward"][i]
        scale = (self.high - self.low) * (floor(np.log2(self.T)) + 1) / self.epsilon
        noisy = np.empty((self.N, self.M))
        for (i, m), rewards in self.seen.items():
            noise = scale * unit_noise(self.noise_key, i * self.M + m, list(rewards)[1:])
            clipped = np.clip(list(rewards.values()), self.low, self.high)
            noisy[i, m] = (clipped.sum() + noise) / len(rewards)
        return noisy

    def bonus(self, n):
        privacy = 128 * self.N * log(self.T) ** 2 * log(self.t) * log(n) / (n * self.epsilon) ** 2
        variance = privacy * (self.high - self.low) ** 2 + self.problem.noise**2 / n
        return self.scale * sqrt(2 * self.N * log(self.t) * variance)


class PFUCB(Transcription):
    communication = "server"
    enhanced = False
    phase_scale = 1.0

    def rounds(self):
        N, alpha, sigma = self.N, self.problem.alpha, self.problem.noise
        local = [list(self.arms) for _ in self.agents]
        fixed, waiting, d, F, p = {}, {}, np.ones((N, self.M)), 0, 0
        while union := sorted({m for arms in local for m in arms}):
            p += 1
            f = self.phase_scale * 2**p * log(self.T)
            F += f
            queues = []
            for i in self.agents:
                w = np.ones(self.M)
                if self.enhanced:
                    w = (alpha * np.sqrt(d[i]) + (1 - alpha) * np.sqrt(d).mean(axis=0)) / np.sqrt(
                        d[i]
                    )
                queue = [m for m in union for _ in range(ceil((1 - alpha) * f * w[m]))]
                queues.append(
                    queue + [m for m in local[i] for _ in range(ceil(N * alpha * f * w[m]))]
                )
            for step in range(max(map(len, queues))):
                yield [
                    q[step] if step < len(q) else fixed.get(i, waiting.get(i))
                    for i, q in enumerate(queues)
                ]
            B = self.width * sqrt(4 * log(self.T) / (N * F))
            mixed = alpha * self.x + (1 - alpha) * self.x.mean(axis=0)
            for i in self.agents:
                waiting[i] = best(mixed[i], self.chance[i])
                d[i] = np.minimum(1, (mixed[i].max() - mixed[i] + 2 * B) / sigma)
                top = max(mixed[i, local[i]], default=0)
                local[i] = [m for m in local[i] if not mixed[i, m] + B < top - B]
                if len(local[i]) == 1:
                    fixed[i], local[i] = local[i][0], []
        while True:
            yield [fixed[i] for i in self.agents]


class Fed1UCB(Transcription):
    communication = "server"

    def rounds(self):
        active = list(self.arms)
        while len(active) > 1:
            for m in active:
                yield from [[m] * self.N] * floor(10 * log(self.T))
            x = self.x.mean(axis=0)
            B = self.width * sqrt(4 * log(self.T) / (self.N * self.n[0, active[0]]))
            active = [m for m in active if not x[m] + B < max(x[active]) - B]
        while True:
            yield active * self.N


class DRRB(Transcription):
    """Each agent keeps its own active set here, so that their agreement is tested, not assumed."""

    communication = "neighbours"

    def rounds(self):
        N, graph = self.N, nx.Graph(self.problem.graph.edges())
        laplacian = nx.laplacian_matrix(graph, self.agents).toarray()
        W = np.eye(N) - laplacian / (laplacian.max() + 1)
        lambda2, D = sorted(abs(np.linalg.eigvalsh(W)))[-2], nx.diameter(graph)
        est, low, high, tau = self.x.copy(), self.x, self.x, 1
        dates, active = np.full((N, self.M), inf), [list(self.arms) for _ in self.agents]
        self.removals = [[] for _ in self.agents]

        def spread(values, combine):
            return np.array([combine(values[[i, *graph[i]]], axis=0) for i in self.agents])

        while len(active[0]) > 1:
            rewards = np.zeros((N, self.M))
            for arms in zip(*active, strict=True):
                yield arms
                rewards[self.agents, arms] = self.obs["last_reward"]
            tau += 1
            sweep = tau - 1
            est = (1 - 1 / tau) * W @ est + rewards / tau
            dates, low, high = spread(dates, np.min), spread(low, np.min), spread(high, np.max)
            for i in self.agents:
                U = self.width * sqrt(4 * log(self.T) / (N * tau))
                U += (high[i] - low[i]).max() / ((1 - lambda2) * (tau + 1))
                for m in active[i]:
                    if sweep > D and est[i, m] < est[i, active[i]].max() - 2 * U:
                        dates[i, m] = min(dates[i, m], sweep + D)
                kept = [m for m in active[i] if dates[i, m] > sweep] or [
                    pick(active[i], self.shared(0))
                ]
                self.removals[i] += [(sweep, m) for m in active[i] if m not in kept]
                active[i] = kept
        while True:
            yield [arms[0] for arms in active]


class FedThompson(Transcription):
    def rounds(self):
        while True:
            n, x = self.info["broadcast"]["counts"], self.info["broadcast"]["means"]
            normals = [to_normal(self.shared_bits(1 + m)) for m in self.arms]
            yield [best(x + self.width / np.sqrt(self.N * n) * normals, self.shared(0))] * self.N


class FrugalUCB(Transcription):
    communication = "server"

    def rounds(self):
        N, u, turn = self.N, self.width / sqrt(self.N), [0] * self.M
        while True:
            x, h = self.x.mean(axis=0), N / (1 / self.n).sum(axis=0)
            H = [sum(min(h[m], sqrt(h[m] * h[j])) for j in self.arms) for m in self.arms]
            L = np.log(1 + (self.T - self.t + 1) / np.array(H))
            bonus = u * np.sqrt((2 * L - 1.25 * np.log(1 + L)) / h)
            leader = best(x, self.shared(0))
            bar, others = x[leader] + 0.6 * bonus[leader], [m for m in self.arms if m != leader]
            queues, reach = [[] for _ in self.agents], []
            for m in [m for m in others if x[m] + bonus[m] > bar]:
                need = h[m] * (bonus[m] / (bar - x[m])) ** 2 - h[m]
                pulls = min(need / 3, 0.75 * h[m] ** (2 / 3)) + sqrt(h[m]) / 10
                reach.append(h[m] + pulls)
                for _ in range(up(N * pulls)):
                    turn[m] += 1
                    queues[-turn[m] % N].append(m)
            if reach:
                extra = max(0, min(2 * max(reach) - h[leader], h[leader] / 3))
            else:
                slack = min(bar - x[m] - bonus[m] for m in others)
                extra = h[leader] * np.clip(h[leader] * (slack / (0.8 * u)) ** 2, 1, 9)
            for step in range(max(map(len, queues)) + up(extra)):
                yield [queue[step] if step < len(queue) else leader for queue in queues]


class LocalUCB(Transcription):
    communication = "none"

    def rounds(self):
        while True:
            scores = self.x + self.width * np.sqrt(2 * log(self.t) / self.n)
            yield [best(scores[i], self.chance[i]) for i in self.agents]


class CentralUCB(Transcription):
    communication = "central"

    def rounds(self):
        while True:
            bonus = self.width * np.sqrt(2 * log(self.t) / self.n.sum(axis=0))
            yield [best(self.x.mean(axis=0) + bonus, self.shared(0))] * self.N
