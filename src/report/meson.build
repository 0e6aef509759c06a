units += {'report': files(
  'benchmark.cc',
  'report_charts.cc',
  'report_page.cc',
  'stats_json.cc',
  'stats_text.cc',
  'verdict.cc',
)}
