// Lays out the blocks of blocks.py. It imports no package and reads no file.
#let data = json(bytes(sys.inputs.content))
#let scripts = ("Arabic", "Hebrew", "Devanagari", "Bengali", "Tamil", "Telugu", "Thai", "Lao", "Khmer", "Myanmar", "CJK JP")
#let fonts = ("Noto Sans", ..scripts.map(name => "Noto Sans " + name))

#set document(title: data.title)
#set page(paper: "a4", flipped: data.is_landscape, margin: 2.2cm, numbering: "1 / 1")
#set text(font: fonts, size: 10pt)
#set par(leading: 0.75em, spacing: 1.2em)
#show raw: set text(font: ("DejaVu Sans Mono", ..fonts))
#show heading: set block(above: 1.5em, below: 0.9em)
#show link: set text(fill: rgb("#1a56b8"))

// A word that is wider than its line or cell would overflow it, so it may break anywhere.
#let break-words(body, max-length) = {
  show regex("[\p{ASCII}&&\S]{" + str(max-length) + ",}"): word => word.text.clusters().map(box).join()
  body
}

#let render-span(span) = {
  let body = if span.is_code { raw(span.text) } else { text(span.text) }
  if span.is_bold { body = strong(body) }
  if span.is_italic { body = emph(body) }
  if span.is_struck { body = strike(body) }
  if span.url == "" { body } else { link(span.url, body) }
}

#let render-spans(spans) = spans.map(render-span).sum(default: [])

#let render-table(item) = {
  set text(size: if item.alignments.len() > 12 { 6.5pt } else { 9pt })
  let alignments = (start: start, center: center, end: end)
  break-words(
    table(
      columns: item.column_weights.map(weight => weight * 1fr),
      align: item.alignments.map(name => alignments.at(name)),
      inset: 0.6em,
      stroke: 0.5pt + luma(200),
      fill: (_, row-index) => if row-index == 0 { luma(242) },
      table.header(..item.rows.first().map(cell => strong(render-spans(cell)))),
      ..item.rows.slice(1).map(row => row.map(render-spans)).flatten(),
    ),
    30,
  )
}

#let render-block(item) = {
  set text(dir: if item.is_right_to_left { rtl } else { ltr })
  let body = if item.kind == "heading" {
    heading(level: item.heading_level, render-spans(item.spans))
  } else if item.kind == "code" {
    let code = raw(item.spans.first().text, block: true)
    block(width: 100%, fill: luma(245), inset: 8pt, radius: 3pt, break-words(code, 80))
  } else if item.kind == "rule" {
    line(length: 100%, stroke: 0.5pt + luma(180))
  } else if item.kind == "table" {
    render-table(item)
  } else {
    par(break-words(render-spans(item.spans), 60))
  }
  if item.list_depth > 0 {
    let columns = (calc.min(item.list_depth, 8) * 1.8em, 1fr)
    body = block(above: 0.85em, grid(columns: columns, column-gutter: 0.5em, align(end, item.marker), body))
  }
  if item.is_quote {
    let side = if item.is_right_to_left { "right" } else { "left" }
    body = block(width: 100%, stroke: ((side): 2pt + luma(200)), inset: ((side): 10pt, y: 3pt), body)
  }
  body
}

#for item in data.blocks { render-block(item) }
