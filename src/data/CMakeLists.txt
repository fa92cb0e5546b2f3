gradwire_add_layer(gradwire_data INTO gradwire LINK hwy::hwy JPEG::JPEG PNG::PNG ZLIB::ZLIB SOURCES
  arrays/array_file.cpp
  arrays/folder.cpp
  arrays/idx.cpp
  arrays/npy.cpp
  arrays/open_dataset.cpp
  arrays/pixels.cpp
  arrays/stored_array.cpp
  batch.cpp
  clicks/criteo.cpp
  clicks/fields.cpp
  clicks/files.cpp
  clicks/libsvm.cpp
  clicks/line_reader.cpp
  clicks/open_click_log.cpp
  clicks/stream.cpp
  csv/batches.cpp
  csv/column_study.cpp
  csv/csv_file.cpp
  csv/csv_reader.cpp
  csv/file_sets.cpp
  csv/learning.cpp
  csv/notes.cpp
  csv/numbers.cpp
  csv/open_csv.cpp
  csv/records.cpp
  csv/records/decoder.cpp
  csv/records/header.cpp
  csv/records/lines.cpp
  csv/records/splitter.cpp
  csv/row_encoder.cpp
  csv/row_store.cpp
  csv/split_rows.cpp
  csv/words.cpp
  file_tree.cpp
  gzip_reader.cpp
  hold_out.cpp
  kind.cpp
  loader.cpp
  memory_dataset.cpp
  order.cpp
  phrases.cpp
  pictures/catalog.cpp
  pictures/dataset.cpp
  pictures/decode.cpp
  pictures/exif.cpp
  pictures/framing.cpp
  pictures/jpeg.cpp
  pictures/open_pictures.cpp
  pictures/png.cpp
  pictures/resize.cpp
  pictures/weighted_sum.cpp
  reading.cpp
  source.cpp
  text/open_text.cpp
  text/token_file.cpp
  text/windows.cpp
  unicode.cpp
  uploader.cpp
)
target_link_libraries(gradwire_data PUBLIC gradwire::csv gradwire::utf8proc)

set_source_files_properties(pictures/weighted_sum.cpp PROPERTIES
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

# Pillow's pixels follow from its roundings, and a fused multiply-add has one fewer.
set_source_files_properties(pictures/resize.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
