"""What users read from an estimator that takes a family."""

from bayeslin._estimators.protocol import _Estimator
from bayeslin._results.family import NEGATIVE_BINOMIAL, TWEEDIE, FittedFamily


class _FamilyAttributes(_Estimator):
    def _fitted_family(self, attribute: str, name: str | None = None) -> FittedFamily:
        fit = self._result
        if not fit.family or fit.is_gaussian or name not in (None, fit.likelihood.name):
            which = f'family="{name}"' if name else "a family other than the Gaussian"
            raise AttributeError(f"only a fit with {which} has {attribute}")
        return fit.family

    @property
    def deviance_(self) -> float:
        """Twice the log-likelihood's shortfall from a perfect fit, at a dispersion of 1."""
        return self._fitted_family("deviance_").deviance

    @property
    def dispersion_(self) -> float:
        """The factor on the family's variance. It is 1 for counts that vary as the family says."""
        family = self._fitted_family("dispersion_")
        return float(family.likelihood.dispersion * family.mean_square)

    @property
    def theta_(self) -> float:
        """A negative binomial's θ. Its variance is μ + μ² / θ."""
        return float(self._fitted_family("theta_", NEGATIVE_BINOMIAL).likelihood.shape)

    @property
    def power_(self) -> float:
        """A Tweedie's p. Its variance is the dispersion times μᵖ."""
        return float(self._fitted_family("power_", TWEEDIE).likelihood.shape)
