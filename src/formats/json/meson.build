units += {'formats_json': files('json_lines.cc', 'json_list.cc', 'read_jsonl.cc')}
