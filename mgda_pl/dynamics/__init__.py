from mgda_pl.dynamics.module import Dynamics
from mgda_pl.dynamics.settings import DynamicsSettings
from mgda_pl.dynamics.training import FittedDynamics, fitted_dynamics

__all__ = ["Dynamics", "DynamicsSettings", "FittedDynamics", "fitted_dynamics"]
