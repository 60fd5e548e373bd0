from faultwise.cli import app

app(prog_name="faultwise")
