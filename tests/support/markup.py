"""A log that has markup wherever a page or a label shows its text."""

from tests.support import logs

HOSTILE = "</script><img/src=x/onerror=alert(1)><script>alert(2)</script>[bold]&user=#%"
HOSTILE_LOG = [
    *logs.block(
        1,
        logs.START,
        900,
        [
            f'["Call mutating webhook" webhook:{HOSTILE} {{ms}}ms ({{start}})',
            f'---"Failed" err:{HOSTILE} {{ms}}ms ({{end}})]',
        ],
        fields=f"resource:{HOSTILE},url:/{HOSTILE},user-agent:{HOSTILE},verb:GET",
    ),
    logs.header(logs.START, "E") + HOSTILE,
]
