from vrail_pl.runs.fit import fit as fit
from vrail_pl.runs.fit import train_in_folder as train_in_folder
