if not has_remote
  library_sources += files('absent.cc')
  subdir_done()
endif

separate_sources += files('libcurl_linked.cc')
library_sources += files(
  'answer.cc',
  'aws_ini.cc',
  'aws_settings.cc',
  'client.cc',
  'file_request.cc',
  'http_store.cc',
  'loop.cc',
  'retry_after.cc',
  'routes.cc',
  's3.cc',
  's3_xml.cc',
  'sha256.cc',
  'sigv4.cc',
  'spool.cc',
  'text.cc',
  'transfer.cc',
)
