units += {'formats_json': files('json_list.cc', 'read_jsonl.cc')}
