from django.contrib import admin
from django.urls import include, path
from rest_framework.authtoken.views import obtain_auth_token
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response


@api_view()
def me(request: Request) -> Response:
    return Response({"id": request.user.pk})


urlpatterns = [
    path("accounts/", include("allauth.urls")),
    path("admin/", admin.site.urls),
    path("api/me/", me),
    path("api/token/", obtain_auth_token),
    path("comments/", include("django_comments.urls")),
    path("", include("machina.urls")),
]
