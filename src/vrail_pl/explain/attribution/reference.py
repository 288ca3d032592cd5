"""The distribution that a polynomial's effects are measured against: features vary on their own."""

import numpy as np
from scipy import sparse

from vrail_pl.features.feature import Features, category_counts, column_offsets


class Reference:
    """The product of the marginals of `values` [states, features].

    A state is *coded* as one column and one number for each feature: its category's column and 1,
    or the feature's only column and its distance from the mean in standard deviations.
    """

    def __init__(self, features: Features, values: np.ndarray) -> None:
        self.features, self.values = features, values
        self.offsets = column_offsets(features)
        self.is_category = category_counts(features) > 0
        self.owners = np.repeat(np.arange(len(features)), np.diff(self.offsets))  # [columns]

        # Each [features], and read only for numbers.
        self.mean = values.mean(axis=0, dtype=float)
        self.varies = np.ptp(values, axis=0) > 0
        self.unit = np.where(self.varies, values.std(axis=0, dtype=float), 1.0)
        columns, u = self.coded(values)
        self.skew = (u * u * u).mean(axis=0)
        self.bend_size = self.bend(u).std(axis=0)

        counts = np.bincount(columns.ravel(), minlength=len(self.owners))
        self.shares = np.where(self.is_category[self.owners], counts / len(values), 0.0)

    def coded(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns and the numbers, each [n, features]."""
        columns = self.offsets[:-1] + np.where(self.is_category, values, 0).astype(np.int64)
        return columns, np.where(self.is_category, 1.0, (values - self.mean) / self.unit)

    def bend(self, u: np.ndarray) -> np.ndarray:
        """The part of u² that no constant or straight line accounts for."""
        return u * u - self.skew * u - self.varies

    def matrix(self, columns: np.ndarray, numbers: np.ndarray) -> sparse.csr_array:
        """Coded states as rows [n, columns]."""
        starts = np.arange(len(columns) + 1) * len(self.features)
        shape = len(columns), len(self.owners)
        return sparse.csr_array((numbers.ravel(), columns.ravel(), starts), shape)

    def centred(self, table: np.ndarray) -> np.ndarray:
        """`table` [columns, ...], less each categorical feature's mean over its categories."""
        means = np.add.reduceat((table.T * self.shares).T, self.offsets[:-1])
        return table - means[self.owners]
