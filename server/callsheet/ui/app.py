def operator_page(*a, **k):
    from starlette.responses import Response

    return Response("", 403)
