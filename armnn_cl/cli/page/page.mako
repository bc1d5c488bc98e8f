<%! import shlex %>\
<%
    amount, brief, percent, counted = wording.amount, wording.brief, wording.percent, wording.counted
    anchors = {name: f"kernel-{number}" for number, name in enumerate(sources)}
    wrong = [number for number, row in enumerate(rows) if row.wrong]
%>\
<%def name="backend(name)"><span class="backend ${name or 'none'}">${name or "no backend"}</span></%def>\
<%def name="tile(value, label)"><div><b>${value}</b>${label}</div></%def>\
<%def name="mark(number)">class="${rows[number].backend}${' wrong' * rows[number].wrong}" data-row="${number}"</%def>\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}: ${command}</title>
<style>${style | n}</style>
</head>
<body>
<header>
<h1>${title} <span>${command}</span></h1>
<p class="quiet">${" · ".join(filter(None, [report.device, report.target and f"target {report.target}", report.precision]))}</p>
<p>${wording.verdict(report)} ${wording.crossings(report)}.</p>
% if wrong:
<p class="alarm">${counted(len(wrong), "step")} with a wrong result. The first is <a href="#row-${wrong[0]}">${brief(rows[wrong[0]].layers[0].name)}</a>.</p>
% elif verification and verification["ok"]:
<p>Every step that was compared agrees with the reference.</p>
% elif verification:
<p class="alarm">No single step is wrong, but the result differs from the reference: see the accumulated error.</p>
% endif
% if verification.get("overrides"):
<p>These options mend the result: <code>${shlex.join(word for key, value in verification["overrides"].items() for word in ("--override", f"{key}={value}"))}</code></p>
% endif
% for note in dict.fromkeys([*report.notes, *profile.get("notes", ()), *verification.get("notes", ())]):
<p class="quiet">Note: ${note}</p>
% endfor
<div class="tiles">
% for share in report.shares:
<div class="${share.backend or 'none'}"><b>${backend(share.backend)}</b>${counted(share.layers, "layer")} (${percent(share.layer_share)}), ${percent(share.flop_share)} of the arithmetic</div>
% endfor
% if profile:
${tile(f"{profile['wall_ms']:.3f} ms", f"a run (median of {profile['runs']})")}
${tile(f"{sum(step['ms'] for step in profile['steps']):.3f} ms", "in steps")}
% endif
% if profile.get("load_ms"):
${tile(f"{profile['load_ms']:.0f} ms", "to load")}
% endif
% if profile.get("device_bytes"):
${tile(amount(profile["device_bytes"], "B"), "on the device")}
% endif
</div>
</header>

% if others:
<section id="targets">
<h2>Targets <span>The rest of the page is for ${report.target}.</span></h2>
<table>
% for number, cells in enumerate(wording.comparison([report, *others])):
<tr>
% for cell in cells:
<${"td" if number else "th"}>${cell}</${"td" if number else "th"}>
% endfor
</tr>
% endfor
</table>
</section>
% endif

% if report.causes:
<section id="causes">
<h2>Why layers fall back</h2>
% for cause, groups in wording.cases(report):
<details>
<summary><b>${cause.cause}</b> (${counted(len(cause.layers), "layer")})
% if cause.advice:
<span class="advice">${cause.advice}</span>
% endif
</summary>
% for reasons, layers in groups.items():
<ul>
% for reason in reasons:
<li class="reason">${reason}</li>
% endfor
% for layer in layers:
<li>${brief(layer.name, 100)} ${wording.place_of(layer)}</li>
% endfor
</ul>
% endfor
</details>
% endfor
</section>
% endif

<section id="graph">
<h2>Graph <span>It reads like lines of text. Click a layer for its step.</span></h2>
<div class="frame">
<svg viewBox="0 0 ${graph.width + 4} ${graph.height}" role="img" aria-label="The layers, coloured by backend">
% for y in graph.breaks:
<path class="grid" d="M0 ${y}H${graph.width}"/>
% endfor
<path class="edges" d="${graph.edges}"/>
% for layer, box, number in zip(report.layers, graph.boxes, row_of_layer):
<g ${mark(number)} transform="translate(${box.x} ${box.y})"><title>${brief(layer.name)} ${wording.place_of(layer)}</title><rect width="${graph.box_width}" height="${graph.box_height}" rx="3"/><text x="${graph.box_width / 2}" y="13">${box.label}</text></g>
% endfor
</svg>
</div>
</section>

% if timeline:
<% height = 26 * len(timeline.lanes) %>\
<section id="timeline">
<h2>${"Timeline" if timeline.timed else "Arithmetic, step by step"}
% if not timeline.timed:
<span>armnn-cl profile --html adds times and a roofline plot.</span>
% endif
<label>Zoom <input id="zoom" type="range" min="0" max="6" step="0.5" value="0"></label></h2>
<div class="lanes">
<div>
% for lane in timeline.lanes:
<p>${lane}</p>
% endfor
</div>
<div class="frame">
<svg height="${height + 20}" role="img" aria-label="The steps in their order">
% for x, label in timeline.ticks:
<line class="grid" x1="${x}%" x2="${x}%" y1="${height}" y2="${height + 16}"/><text x="${x}%" dx="4" y="${height + 14}">${label}</text>
% endfor
% for bar in timeline.bars:
<rect \
% if bar.row is None:
class="copies" \
% else:
${mark(bar.row)} \
% endif
x="${bar.start}%" width="${bar.length}%" y="${26 * timeline.lanes.index(bar.lane) + 2}" height="22"><title>${bar.hint}</title></rect>
% endfor
</svg>
</div>
</div>
</section>
% endif

% if roofline:
<% left, right, top, bottom = roofline.area %>\
<section id="roofline">
<h2>Roofline <span>A larger dot takes longer.
% if roofline.roofs:
A step's limit is the line of its colour, as measured on this device: ${f"{profile['peak_gbps']:.1f}"} GB/s from memory (a cache is faster), then the peak of its arithmetic.
% endif
</span></h2>
<div class="frame">
<svg viewBox="0 0 ${right + 24} ${bottom + 40}" role="img" aria-label="Each step's speed over its operations per byte">
% for x, label in roofline.x_ticks:
<path class="grid" d="M${x} ${top}V${bottom}"/><text x="${x}" y="${bottom + 16}" text-anchor="middle">${label}</text>
% endfor
% for y, label in roofline.y_ticks:
<path class="grid" d="M${left} ${y}H${right}"/><text x="${left - 6}" y="${y + 4}" text-anchor="end">${label}</text>
% endfor
<text x="${(left + right) / 2}" y="${bottom + 34}" text-anchor="middle">Operations per byte</text>
<text transform="translate(14 ${(top + bottom) / 2}) rotate(-90)" text-anchor="middle">GFLOP/s</text>
## The highest line has its label above it and the others below, so that no line runs through one.
% for roof in sorted(roofline.roofs, key=lambda roof: -roof.gflops):
<g data-arithmetic="${roof.arithmetic}">
<polyline class="roof" points="${' '.join(f'{x:.1f},{y:.1f}' for x, y in roof.corners)}"/>
<text x="${right - 4 - 170 * (loop.index // 2)}" y="${roof.corners[-1][1] + (14 if loop.index else -5)}" text-anchor="end">${roof.arithmetic}: ${f"{roof.gflops:.1f}"} GFLOP/s</text>
</g>
% endfor
% for number, x, y, radius in roofline.points:
<circle ${mark(number)} data-arithmetic="${rows[number].facts.get('arithmetic') or ''}" cx="${x}" cy="${y}" r="${radius}"><title>${rows[number].hint}</title></circle>
% endfor
</svg>
</div>
</section>
% endif

<section id="steps">
<h2>Steps <span><output id="shown">${len(rows)}</output> of ${len(rows)}. Click a heading to sort.</span>
<input id="filter" type="search" placeholder="Filter by name, type, backend or reason" aria-label="Filter the steps"></h2>
<div class="frame">
<table>
<thead><tr>
<th class="number" aria-sort="ascending"><button>#</button></th>
% for heading in ("Layers", "Type", "Backend"):
<th><button>${heading}</button></th>
% endfor
% for column in columns:
<th class="number"><button>${column.heading}</button></th>
% endfor
<th><button>Kernel</button></th>
</tr></thead>
<tbody>
% for number, row in enumerate(rows):
<tr id="row-${number}" ${mark(number)}><td class="number" data-value="${number}">${number + 1}</td><td class="names">\
% for layer in row.layers:
<div class="name">${layer.name}</div>
% for reason in layer.reasons:
<div class="reason">${reason}</div>
% endfor
% endfor
% if row.facts.get("problem"):
<div class="reason">${row.facts["problem"]}</div>
% endif
</td><td>${row.types}</td><td>${backend(row.layers[0].backend)}</td>\
% for value, shown in (column.cell(row) for column in columns):
<td class="number" data-value="${value}">${shown}</td>\
% endfor
<% kernel = row.facts.get("kernel") or "" %><td class="kernel">\
% for name in [kernel] if kernel in anchors else kernel.split("+"):
% if name in anchors:
<a href="#${anchors[name]}">${name}</a>
% else:
${name}
% endif
% endfor
</td></tr>
% endfor
</tbody>
</table>
</div>
</section>

% if len(report.segments) > 1:
<section id="segments">
<h2>Segments</h2>
<div class="frame">
<table>
<thead><tr><th>Backend</th><th class="number">Layers</th><th class="number">Crossing in</th><th>First layer</th></tr></thead>
% for part in report.segments:
<tr><td>${backend(part.backend)}</td><td class="number">${len(part.layers)}</td><td class="number">${amount(part.crossing_bytes, "B")}</td><td class="names">${brief(part.layers[0], 100)}</td></tr>
% endfor
</table>
</div>
</section>
% endif

% if sources:
<section id="kernels">
<h2>Kernels</h2>
% for name, source in sources.items():
<details id="${anchors[name]}"><summary>${name}</summary><pre>
% for line in source.splitlines():
${line}
% endfor
</pre></details>
% endfor
</section>
% endif

<aside id="chosen" hidden><button aria-label="Close">×</button><dl></dl></aside>
<script>${script | n}</script>
</body>
</html>
