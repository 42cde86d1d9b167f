# The flame graph in a browser: part of the web page, and all of what the html export holds. The export joins the
# modules into one script, so they are listed with each after those that it imports, and share no top-level name.
set(files dom.js format.js tooltip.js flame_model.js flame_paint.js flame_graph.js standalone.js theme.css flame.css)
list(TRANSFORM files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
memprofd_embed(viewer_files.inc ${files})
