# Writes tests/fixtures/<name>.json with one case to a line, so that a diff shows which changed.
write_fixture <- function(name, parts, digits = 13) {
  json <- function(value) {
    jsonlite::toJSON(value, dataframe = "columns", auto_unbox = TRUE, digits = I(digits), na = "null")
  }
  lines <- function(items, encode) {
    keys <- if (is.null(names(items))) "" else paste0(sapply(names(items), json), ":")
    ends <- if (is.null(names(items))) c("[", "]") else c("{", "}")
    paste0(ends[1], "\n", paste0(keys, sapply(items, encode), collapse = ",\n"), "\n", ends[2])
  }
  part <- function(value) if (is.list(value) && length(value)) lines(value, json) else json(value)
  writeLines(lines(parts, part), file.path("tests", "fixtures", paste0(name, ".json")), useBytes = TRUE)
}
