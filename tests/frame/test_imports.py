import subprocess
import sys


def test_importing_the_api_loads_neither_click_nor_rich():
    code = "import sys, vagusmaker_cli.api; print(sorted({'click', 'rich'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
