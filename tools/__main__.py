from tools import reference, slim, typed_options

for module in (slim, typed_options, reference):
    module.TARGET.write_text(module.text())
