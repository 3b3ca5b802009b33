"""Tree ensembles on quantised inputs. They keep no trees, only what each input gained."""
