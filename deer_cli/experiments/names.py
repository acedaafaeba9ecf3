"""The experiments' names, apart from their code so that the command line starts without torch."""

from enum import StrEnum


class Experiment(StrEnum):
    generalization = "generalization"
    experts = "experts"
    routing = "routing"
    perturbations = "perturbations"
    length = "length"
    top_m = "top-m"
    sweep = "sweep"
    add_domain = "add-domain"
