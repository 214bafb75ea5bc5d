"""Draws each workload's cost on phased as a share of the best peer's."""

LEFT, FULL, ROW, TOP = 100, 440, 26, 40
STYLE = """<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #fff } .peer { fill: #d8dee4 } .phased { fill: #1a7f64 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .peer { fill: #30363d } .phased { fill: #3fb994 }
}
</style>"""


def draw(leads: dict[str, float]) -> str:
    scale = FULL * min(1, *leads.values())
    width, height = LEFT + FULL + 110, TOP + ROW * len(leads) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">',
        STYLE,
        f'<rect class="page" width="{width}" height="{height}"/>',
        f'<text x="{LEFT}" y="24">Cost on phased (green) and on the best peer (grey)</text>',
    ]
    for row, (title, lead) in enumerate(leads.items()):
        y = TOP + ROW * row
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{title}</text>',
            f'<rect class="peer" x="{LEFT}" y="{y}" width="{scale:.0f}" height="19"/>',
            f'<rect class="phased" x="{LEFT}" y="{y + 3}" width="{scale / lead:.0f}" height="13"/>',
            f'<text x="{LEFT + FULL + 8}" y="{y + 14}">lead {lead:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
