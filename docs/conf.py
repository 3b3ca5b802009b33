from scplug import __version__

project = "scplug"
release = __version__
author = "the scplug developers"
copyright = f"2027, {author}"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
html_theme = "furo"
html_title = "scplug"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_execution_in_temp = True
nb_output_stderr = "remove"

default_role = "literal"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_rtype = False
