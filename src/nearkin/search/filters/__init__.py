"""Search among some of the rows.

``row_filter``  says which rows each query may return; every index honours it
``narrowing``   runs a filtered search, in temporary indexes where those are faster
``plan``        decides where they are
"""
