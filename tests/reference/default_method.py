"""The default method, written directly from the equations in doc/method.md.

Every mean is computed afresh from all trials so far, and nothing is imported from the
package.
"""

import numpy as np
from scipy.linalg import fractional_matrix_power
from scipy.special import digamma, softmax
from scipy.stats import entropy, multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

BANDS_HZ = [(7, 9), (9, 11), (11, 13), (13, 16), (16, 20), (20, 25), (25, 31)]
WINDOW_STARTS = [0, 0.4, 1.0, 1.6, 2.6]


def align_online(X, source_covariance, normalize, refresh_fraction):
    """Whiten clean trials by the mean covariance so far, with the source as one trial."""
    X = X - X.mean(axis=2, keepdims=True)
    covariances = X @ X.mT / X.shape[2]
    aligned, staleness = np.empty_like(X), 0
    for n in range(1, len(X) + 1):
        powers = np.trace(covariances[:n], axis1=1, axis2=2) if normalize else np.ones(n)
        shape = np.mean(covariances[:n] / powers[:, None, None], axis=0)
        mean = np.exp(np.log(powers).mean()) * shape
        gain = np.median(np.diag(mean) / np.diag(source_covariance))
        staleness += 1 / n
        if staleness >= refresh_fraction:
            reference = (n * mean + gain * source_covariance) / (n + 1)
            whitener, staleness = fractional_matrix_power(reference, -0.5), 0
        aligned[n - 1] = whitener @ X[n - 1]
    return aligned


def compute_band_features(sources, sfreq):
    """Return one trial's features: (n_bands, n_windows, n_sources, n_sources)."""
    n_sources, n_times = sources.shape
    times, duration = np.arange(n_times) / sfreq, n_times / sfreq
    starts = [start for start in WINDOW_STARTS if start + 0.3 <= duration]
    frequencies = np.fft.fftfreq(2 * n_times, 1 / sfreq)
    spectrum = np.fft.fft(sources, 2 * n_times)
    features = np.empty((len(BANDS_HZ), len(starts), n_sources, n_sources))
    for band, (low, high) in enumerate(BANDS_HZ):
        response = np.interp(frequencies, [low - 1, low + 1], [0, 1])
        response *= np.interp(frequencies, [high - 1, high + 1], [1, 0])
        analytic = 2 * np.fft.ifft(spectrum * np.sqrt(response))[:, :n_times]
        for window, (start, stop) in enumerate(zip(starts, [*starts[1:], duration])):
            segment = analytic[:, (times >= start) & (times < stop)]
            covariance = (segment @ segment.conj().T).real / segment.shape[1]
            powers = covariance.diagonal() + 0.03 * covariance.diagonal().mean()
            features[band, window] = covariance / np.sqrt(np.outer(powers, powers) / 2)
            np.fill_diagonal(features[band, window], np.log(powers))
    return features


class ReferenceCalibrator:
    """The default calibrator for two classes and clean trials, with three components.

    ``source`` holds the parameters that were fitted on the source.
    """

    def __init__(self, source, anchor, imbalance, tau_conf, tau_ent, memory_size=1000):
        self.source, self.anchor, self.imbalance = source, anchor, imbalance
        self.tau_conf, self.tau_ent = tau_conf, tau_ent
        self.forgetting = 1 / (2 * memory_size)
        self.effect_sizes = np.array([0, 1, 3, 5]) / 2.7
        self.effect_prior = self.effect_posterior = np.array([0.1, 0.3, 0.3, 0.3])
        variances = np.r_[0.05, 0.05, np.ones(source.n_subject_features), 0.05]
        self.prior_covariance = self.covariance = 10 / anchor * np.diag(variances)
        self.weights = np.zeros((2, len(variances)))
        self.new_session()

    def new_session(self):
        self.measurements, self.features, self.labels = [], [], []
        self.bank, self.n_fitted, self.regression = [], 0, None

    def infer_session(self):
        """Return the posterior means of the offset and of the class proportions."""
        source, n = self.source, len(self.measurements)
        if not n:
            return np.zeros(2), np.full(2, 0.5)
        # With two classes, a measurement varies along one direction only.
        direction = np.array([1, -1]) / np.sqrt(2)
        mean = np.mean(self.measurements, axis=0) @ direction
        p_dominant = (self.imbalance / 0.45) ** 2
        class_hypotheses = [
            (1 - p_dominant, 0.5),
            (p_dominant / 2, 0.95),
            (p_dominant / 2, 0.05),
        ]
        offset_hypotheses = [
            (0.99**2, [[1, 1], [1, 1]]),
            (0.99 * 0.01, [[10001, 1], [1, 1]]),
            (0.99 * 0.01, [[1, 1], [1, 10001]]),
            (0.01**2, [[10001, 1], [1, 10001]]),
        ]
        hypotheses = [
            (class_prior * offset_prior, first_proportion, np.array(variance))
            for class_prior, first_proportion in class_hypotheses
            for offset_prior, variance in offset_hypotheses
        ]
        weights, offsets, all_proportions = [], [], []
        for prior, first_proportion, variance in hypotheses:
            proportions = np.array([first_proportion, 1 - first_proportion])
            excess = proportions @ direction
            between = 10 / self.anchor * variance * source.between_covariance
            total = between + source.within_covariance / n
            expected = source.proportion_effects * excess
            likelihood = multivariate_normal(expected, total).pdf(mean)
            weights.append(prior * likelihood * proportions[self.labels].prod())
            offset = (between @ np.linalg.inv(total) @ (mean - expected))[0]
            offsets.append((offset - 0.5 * source.separation * excess) * direction)
            all_proportions.append(proportions)
        weights = np.array(weights) / sum(weights)
        return weights @ offsets, weights @ all_proportions

    def adapt(self, alpha, evidence, features, label, warm_up):
        standardized = self.source.scale * (digamma(alpha) - digamma(alpha).mean())
        offset, proportions = self.infer_session()
        n = len(self.features)
        feature_offset = np.sum(self.features, axis=0) / (n + self.anchor / 2)
        inputs = np.r_[standardized - offset, features - feature_offset, 1]
        logits = self.source.separation * inputs[:2] + self.weights @ inputs
        effect_size = self.effect_posterior @ self.effect_sizes
        unrefined = refined = warm_up * effect_size * logits
        if self.regression:
            ridge, mean, slope = self.regression
            deviation = unrefined - mean + 0.75 * ridge.predict([features])[0]
            refined = mean + deviation / (1 + 0.75 * slope)
        posterior = softmax(refined + np.log(proportions))

        is_confident = (
            posterior.max() >= self.tau_conf and entropy(posterior) <= self.tau_ent
        )
        if label is not None or is_confident:
            self.measurements.append([standardized, evidence])
            self.features.append(features.astype(float))
        if label is not None:
            self.labels.append(label)
            self.update_subject(inputs, logits, label)
        elif is_confident:
            self.bank.append((features.astype(float), unrefined))
            self.refit_regression()
        return posterior

    def refit_regression(self):
        n_trials = len(self.bank)
        if n_trials < 8 or n_trials - self.n_fitted < 0.15 * n_trials:
            return
        features, logits = map(np.array, zip(*self.bank))
        targets = 2 * softmax(logits, axis=1)
        targets -= targets.mean(axis=0)
        ridge, mean = Ridge(alpha=self.anchor / 10), logits.mean(axis=0)
        held_out = cross_val_predict(ridge, features, targets, cv=LeaveOneOut())
        slope = np.sum(held_out * (logits - mean)) / np.sum((logits - mean) ** 2)
        self.regression = ridge.fit(features, targets), mean, np.clip(slope, 0, 1)
        self.n_fitted = n_trials

    def update_subject(self, inputs, logits, label):
        responder = np.average(self.effect_sizes[1:], weights=self.effect_posterior[1:])
        predicted = softmax(responder * logits)
        curvature = responder**2 * (1 - predicted @ predicted)
        precision = np.linalg.inv(self.covariance) + curvature * np.outer(inputs, inputs)
        covariance = np.linalg.inv(precision)
        gradient = responder * (np.eye(2)[label] - predicted)
        weights = self.weights + np.outer(gradient, covariance @ inputs)
        likelihoods = [softmax(size * logits)[label] for size in self.effect_sizes]
        effects = self.effect_posterior * likelihoods

        kept = 1 - self.forgetting
        self.weights = np.sqrt(kept) * weights
        self.covariance = kept * covariance + self.forgetting * self.prior_covariance
        self.effect_posterior = (
            kept * effects / effects.sum() + self.forgetting * self.effect_prior
        )
