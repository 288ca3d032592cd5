from vrail_pl._utils.generators import borrowed_global_generators as borrowed_global_generators
from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE as FIRST_HELD_OUT_EPISODE
from vrail_pl.agents.evaluation import Evaluator as Evaluator
from vrail_pl.agents.evaluation import Returns as Returns
from vrail_pl.agents.evaluation import Step as Step
